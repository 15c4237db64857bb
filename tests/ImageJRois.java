import ij.IJ;
import ij.ImagePlus;
import ij.gui.*;
import ij.io.RoiDecoder;
import ij.io.RoiEncoder;

/** Saves a selection of each kind into a folder, and beside it, a stack that ImageJ has filled them into. */
public class ImageJRois {
    public static void main(String[] folder) throws Exception {
        int[] xs = {12, 70, 45, 81, 20, -6}, ys = {5, 14, 33, 66, 58, 30};
        float[] fx = {12.3f, 70.8f, 45.1f, 81.4f, 20.6f}, fy = {5.2f, 14.9f, 33.3f, 66.7f, 58.1f};
        PolygonRoi spline = new PolygonRoi(fx, fy, 5, Roi.POLYGON);
        spline.fitSpline();
        Roi[] rois = {
            new Roi(7, 9, 40, 23), new OvalRoi(11, 6, 61, 44), new Roi(7, 9, 60, 43, 24),
            new PolygonRoi(xs, ys, 6, Roi.POLYGON), new PolygonRoi(fx, fy, 5, Roi.FREEROI), spline,
            new EllipseRoi(10, 12, 70, 55, 0.5), new RotatedRectRoi(20, 20, 65, 50, 25),
            new ShapeRoi(new Roi(5, 5, 70, 60)).not(new ShapeRoi(new OvalRoi(20, 15, 31, 24))),
        };
        ImagePlus filled = IJ.createImage("", "8-bit black", 90, 75, rois.length);
        for (int at = 1; at <= rois.length; at++) {
            String path = folder[0] + "/bone-" + at + ".roi";
            rois[at - 1].setPosition(at);
            new RoiEncoder(path).write(rois[at - 1]);
            ij.process.ImageProcessor slice = filled.getStack().getProcessor(at);
            slice.setColor(1);
            slice.fill(RoiDecoder.open(path));
        }
        IJ.saveAsTiff(filled, folder[0] + ".tif");
    }
}
